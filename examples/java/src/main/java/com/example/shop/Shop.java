package com.example.shop;

import cn.hutool.core.bean.BeanUtil;
import java.time.LocalDateTime;

/** A row of tb_shop, with the members that hm-dianping gives it. */
public final class Shop {
  public Long id;
  public String name;
  public Long typeId;
  public String images;
  public String area;
  public String address;
  public Long avgPrice;
  public Integer sold;
  public Integer comments;
  public Integer score;
  public String openHours;
  public LocalDateTime createTime;
  public LocalDateTime updateTime;

  @SuppressWarnings("checkstyle:MemberName") // the columns' names
  public Double x;

  @SuppressWarnings("checkstyle:MemberName")
  public Double y;

  @Override
  public boolean equals(Object other) {
    return other instanceof Shop && BeanUtil.beanToMap(this).equals(BeanUtil.beanToMap(other));
  }

  @Override
  public int hashCode() {
    return BeanUtil.beanToMap(this).hashCode();
  }

  @Override
  public String toString() {
    return "Shop" + BeanUtil.beanToMap(this);
  }
}
